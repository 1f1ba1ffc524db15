import sys
from pathlib import Path

# Python has put the working folder first, where any library's import would find a stranger's file.
if sys.path[0] == str(Path.cwd()) != str(Path(__file__).parents[1]):
    del sys.path[0]

if __name__ == "__main__":
    from parl_dqn.cli import main

    sys.exit(main())
