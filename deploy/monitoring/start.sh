#!/usr/bin/env bash
# Starts Prometheus and Grafana on loopback, on Linux, without root. One that is not on the PATH is
# downloaded first. Running it again restarts them with their data; `start.sh stop` ends them.
set -euo pipefail

prometheus_version=2.53.4
grafana_version=12.4.16
here=$(cd "$(dirname "$0")" && pwd)
state=${MONITORING_HOME:-$HOME/.local/share/sparring-monitoring}
export PROMETHEUS_PORT=${PROMETHEUS_PORT:-9090} GRAFANA_PORT=${GRAFANA_PORT:-3000}

fail() { echo "start.sh: $*" >&2; exit 1; }

# download FOLDER ARCHIVE_URL CHECKSUMS_URL. The folder appears only once it is whole.
download() {
  [[ -d $1 ]] && return
  echo "Downloading $2"
  rm -rf "$1.partial" && mkdir "$1.partial"
  local archive=$1.partial/archive sums digest
  curl --fail --silent --show-error --location --retry 3 --output "$archive" "$2" &&
    sums=$(curl --fail --silent --show-error --location --retry 3 "$3") ||
    fail "$2 cannot be downloaded. Install it yourself, on the PATH, and run this again."
  digest=$(sha256sum <"$archive" | cut -d ' ' -f 1)
  [[ $sums == *"$digest"* ]] || fail "$2 does not match its checksum. Run this again."
  tar -xzf "$archive" -C "$1.partial" --strip-components 1
  rm "$archive" && mv "$1.partial" "$1"
}

# A pid may be another program's after a reboot, but ours have the state folder in their arguments.
is_running() { grep -qsaF -- "$state/$1-data" "/proc/$(cat "$state/$1.pid" 2>/dev/null)/cmdline"; }

# A process that ends loses its arguments first, and its port and locks only with its last thread.
has_threads() { grep -qsE '^State:\s+[^XZ[:space:]]' "/proc/$1"/task/*/status; }

stop() {
  if is_running "$1"; then
    local pid
    pid=$(<"$state/$1.pid")
    kill "$pid"
    for _ in {1..1200}; do has_threads "$pid" && sleep 0.1 || break; done
    if has_threads "$pid"; then fail "${1^} did not stop in two minutes. End process $pid."; fi
  fi
  rm -f "$state/$1.pid"
}

# start NAME PORT HEALTH_PATH COMMAND...
start() {
  local name=$1 port=$2 health=$3
  shift 3
  stop "$name"
  if (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
    fail "Port $port is taken. Free it, or set ${name^^}_PORT."
  fi
  setsid "$@" </dev/null >"$state/$name.log" 2>&1 &
  echo $! >"$state/$name.pid"
  for _ in {1..600}; do
    if curl --fail --silent --noproxy '*' --output /dev/null "http://127.0.0.1:$port$health"; then
      echo "${name^} is at http://127.0.0.1:$port"
      return
    fi
    kill -0 $! 2>/dev/null || break
    sleep 0.2
  done
  fail "${name^} did not start. See $state/$name.log"
}

mkdir -p "$state"
state=$(cd "$state" && pwd)
case ${1:-start} in
  start) ;;
  stop) stop grafana; stop prometheus; exit ;;
  *) fail "Usage: start.sh [stop]" ;;
esac

platform=linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

if ! prometheus=$(command -v prometheus); then
  release=https://github.com/prometheus/prometheus/releases/download/v$prometheus_version
  download "$state/prometheus-$prometheus_version" \
    "$release/prometheus-$prometheus_version.$platform.tar.gz" "$release/sha256sums.txt"
  prometheus=$state/prometheus-$prometheus_version/prometheus
fi
start prometheus "$PROMETHEUS_PORT" /-/ready "$prometheus" \
  --config.file="$here/prometheus.yml" --storage.tsdb.path="$state/prometheus-data" \
  --web.listen-address="127.0.0.1:$PROMETHEUS_PORT"

if grafana=$(command -v grafana); then
  grafana_home=${GRAFANA_HOME:-/usr/share/grafana}
else
  grafana_home=$state/grafana-$grafana_version
  release=https://dl.grafana.com/oss/release/grafana-$grafana_version.$platform.tar.gz
  download "$grafana_home" "$release" "$release.sha256"
  grafana=$grafana_home/bin/grafana
fi
export SPARRING_DASHBOARDS=$here/grafana/dashboards
start grafana "$GRAFANA_PORT" /api/health "$grafana" server \
  --homepath="$grafana_home" --config="$here/grafana/grafana.ini" \
  "cfg:default.paths.data=$state/grafana-data" "cfg:default.paths.logs=$state/grafana-data" \
  "cfg:default.paths.plugins=$state/grafana-data/plugins" \
  "cfg:default.paths.provisioning=$here/grafana/provisioning" \
  "cfg:default.server.http_port=$GRAFANA_PORT"
