from upswing.cli import main

main()
