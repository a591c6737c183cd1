"""`python -m covey` is the `covey` command."""

from covey.cli.main import run

if __name__ == "__main__":
    run()
