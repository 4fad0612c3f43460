from turnwatch.cli import main

main()
