from transform_script.cli import main

main(prog_name="transform-script")
