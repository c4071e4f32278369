import sys

from sparkcm.cli.main import main

sys.exit(main())
