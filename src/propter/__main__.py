from propter.cli import main

main()
