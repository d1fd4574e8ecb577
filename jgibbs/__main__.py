from jgibbs.cli import main

main()
