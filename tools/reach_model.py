"""Succeeds if the demo's model can be downloaded. It runs before anything is installed."""

import os
import sys
import urllib.request

TIMEOUT_SECONDS = 10


def main() -> None:
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "TRUE", "YES"):
        sys.exit("No network: HF_HUB_OFFLINE is set.")
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    address = f"{hub}/Xenova/all-MiniLM-L6-v2/resolve/main/tokenizer.json"
    try:
        urllib.request.urlopen(address, timeout=TIMEOUT_SECONDS).close()
    except OSError as failure:
        sys.exit(f"No network: cannot reach {hub} ({getattr(failure, 'reason', failure)}).")


if __name__ == "__main__":
    main()
