from readproof.common.files import AppendLog


def test_a_log_cut_at_any_byte_keeps_its_whole_lines(tmp_path):
    first, last = b'{"case_id":"a"}\n', '{"found":"é \\"}","checks":[{}],"reward":-1.0}\n'.encode()
    path = tmp_path / "log.jsonl"
    for length in range(len(last) + 1):
        path.write_bytes(first + last[:length])
        log = AppendLog(path)
        log.append(b"{}")
        log.close()
        assert path.read_bytes() == first + (last if length >= len(last) - 1 else b"") + b"{}\n"
