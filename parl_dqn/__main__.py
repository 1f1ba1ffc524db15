import sys

from parl_dqn.cli import main

if __name__ == "__main__":
    sys.exit(main())
