from leakgauge.cli.main import main

main()
