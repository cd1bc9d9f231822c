from xraylab.cli import main

main()
