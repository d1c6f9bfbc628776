"""Each Python process of the tests' cluster starts with this. It refuses every address but
loopback, before anything is sent, and notes the attempt in the file $FRIT_TEST_REFUSALS."""

import os
import sys

LOCAL = {"127.0.0.1", "::1", "localhost", None}


def refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOCAL:
        with open(os.environ["FRIT_TEST_REFUSALS"], "a") as file:
            print(sys.argv[0], event, host, file=file)
        raise OSError(f"the tests may not contact {host}")


sys.addaudithook(refuse_other_hosts)
