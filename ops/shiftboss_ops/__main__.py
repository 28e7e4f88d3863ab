from shiftboss_ops.cli import main

main()
