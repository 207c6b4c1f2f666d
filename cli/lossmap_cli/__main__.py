from lossmap_cli.main import app

app(prog_name="lossmap")
