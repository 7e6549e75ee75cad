from vidcap.cli import main

main(prog_name="vidcap")
