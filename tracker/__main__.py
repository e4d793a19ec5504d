from tracker.cli.main import main

main(prog_name="freshness")
