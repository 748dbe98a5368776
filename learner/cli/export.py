"""Write an agent as one ONNX file, which plays under onnxruntime alone."""

import argparse
import json

from sparring.learner.cli.flags import stdout_to_stderr


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run or checkpoint")
    parser.add_argument("--out", metavar="FILE", required=True, help="such as agent.onnx")
    parser.add_argument("--seat", metavar="AGENT", help="the seat to play (the first that learned)")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from sparring.learner.export.onnx_file import export

    with stdout_to_stderr():
        result = export(arguments.run, arguments.out, arguments.seat)
    if arguments.json:
        print(json.dumps(result))
        return
    print(
        f"Wrote {result['file']}: {result['seat']} of {result['game']}, with weights "
        f"{result['weights_version']}."
    )
    for title, ports in ("Inputs", result["inputs"]), ("Outputs", result["outputs"]):
        print(f"\n{title}")
        for name, port in ports.items():
            shape = ", ".join(map(str, ["batch", *port["shape"]]))
            print(f"  {name}: {port['dtype']} [{shape}], {port['meaning']}")
