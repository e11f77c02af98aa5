from p4chain.commands.main import main

main()
