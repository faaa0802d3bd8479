"""`python -m psylm`."""

from psylm.cli import main

if __name__ == "__main__":
    main()
