"""Run recbole_ext from a checkout; the same program as the `recbole-ext` command."""

from recbole_ext.cli import main

if __name__ == "__main__":
    main()
