from readproof.cli.main import main

main()
