"""All that differs between Linux, macOS and Windows. No other code asks which of them it is on."""

import os
import sys

FORKS = sys.platform == "linux" and os.environ.get("WAKELINE_WORKERS") != "fresh"
"""Whether workers are forks. Windows has none, and on macOS they are not safe once system libraries have threads."""
TCP_LINKS = sys.platform == "win32" or os.environ.get("WAKELINE_LINKS") == "tcp"
"""Whether links within a machine are TCP on loopback. ZeroMQ for Windows has no socket files."""
