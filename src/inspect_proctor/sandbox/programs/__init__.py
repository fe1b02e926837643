"""These programs run outside the harness's process, on any Python from 3.9.

- `keeper` is started once a run. It prepares what sandboxes may see of the host (`stage`), starts
  each sandbox (`launch`), and cleans up when the harness is gone.
- `init` is PID 1 of one sandbox. It runs the harness's commands and file requests there.
- `sweeper` cleans up after a run in Docker.
- `relay` carries a container's proxy connections to the gateway.

They use only the standard library, and import their neighbours relatively, since none of them has
the package on its path. The modules of `init` load at the start of every sandbox, so they avoid
slow imports such as `typing` and `dataclasses`.
"""
