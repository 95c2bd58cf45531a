import sys

from kcenter_service.cli import main

sys.exit(main())
