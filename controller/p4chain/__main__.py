from p4chain.cli.main import main

main()
