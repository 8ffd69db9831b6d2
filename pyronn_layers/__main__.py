"""`python -m pyronn_layers` is the `pyronn-layers` command."""

import sys

if __name__ == "__main__":
    from _pyronn_layers_cli import main

    sys.exit(main())
