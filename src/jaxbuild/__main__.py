from jaxbuild.cli import main

main()
