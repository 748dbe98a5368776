"""The rows of metrics.jsonl."""

from typing import Any

Row = dict[str, Any]
