from zifamem.apps.cli import main

main()
