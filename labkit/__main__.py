from labkit.cli.main import main

main(prog_name="labkit")
