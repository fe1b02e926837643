"""The programs that run outside the harness, on any Python from 3.9.

`keeper` is started once a run. It prepares what sandboxes may see of the host, starts each of them,
and clears up when the harness is gone. `init` is PID 1 of one sandbox. `sweeper` clears up after a
run in Docker. They use the standard library alone, and import their neighbours relatively, since
none has the package on its path.
"""
