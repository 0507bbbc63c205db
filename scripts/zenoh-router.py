"""A Zenoh router on a loopback port, without multicast: zenoh-router.py PORT [FILE_OF_LOGINS]"""

import json
import os
import signal
import sys

STOP: set[signal.Signals] = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, STOP)  # before Zenoh starts its threads

import zenoh  # noqa: E402

# Zenoh's own is 2. The benchmarks try its largest too.
QUEUE: dict[str, object] = {"size": {"data": int(os.environ.get("ZENOH_QUEUE_BATCHES", "2"))}}

LOGINS: dict[str, object] = {"auth": {"usrpwd": {"dictionary_file": sys.argv[2]}}} if sys.argv[2:] else {}

SETTINGS: dict[str, object] = {
    "mode": "router",
    "listen": {"endpoints": [f"tcp/127.0.0.1:{int(sys.argv[1])}"]},
    "scouting": {"multicast": {"enabled": False}},
    # The lease of rmw_zenohd, under which a frozen router would go unnoticed for a minute.
    "transport": {"link": {"tx": {"lease": 60000, "keep_alive": 2, "queue": QUEUE}}, **LOGINS},
}

zenoh.init_log_from_env_or("info")
with zenoh.open(zenoh.Config.from_json5(json.dumps(SETTINGS))):
    print("router ready", flush=True)
    signal.sigwait(STOP)
