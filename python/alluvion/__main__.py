"""`python -m alluvion`"""

from alluvion.command_line import main

raise SystemExit(main())
