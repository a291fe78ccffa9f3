from thinslice.cli import main

raise SystemExit(main())
