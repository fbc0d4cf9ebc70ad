"""`python -m recbole_ext`, which is how torchrun starts it."""

from recbole_ext.cli import main

if __name__ == "__main__":
    main()
