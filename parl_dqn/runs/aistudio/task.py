import sys

from parl_dqn.aistudio.task import main

if __name__ == "__main__":
    sys.exit(main())
