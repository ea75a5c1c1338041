"""`python -m repscope`."""

from repscope.cli.main import main

if __name__ == "__main__":
    main()
