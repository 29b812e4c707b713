from proxy.cli import main


def test_profiles_lists_the_operators_too(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("extends: internvl\ntitle: My own")
    main(["profiles", "--profiles-dir", str(tmp_path)])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["mine", "My", "own", "2306"] in rows
    assert ["smolvlm", "SmolVLM", "862"] in rows
