//! `--csv`: headers, separators and rows as people save them.

use crate::common::{Sandbox, count};

const FRUIT: &str = "2\tfig\n1\tplum\n";

#[test]
fn every_way_to_save_a_table_gives_the_same_counts() {
    let sandbox = Sandbox::new();
    for text in [
        "id,fruit\n1,fig\n2,plum\n3,fig\n",
        "\u{feff}\"id\",\"fruit\"\r\n\"1\",\"fig\"\r\n\"2\",\"plum\"\r\n\"3\",\"fig\"",
        "id;FRUIT \r1,5;fig\r\r2,5;plum\r3,5;fig\r",
        "id, fruit\n1, fig\n2,   \"plum\"\n\"3, or 4\", fig\n",
        "sep=|\nid|fruit\n1|fig\n2|plum\n3|fig\n",
        "id\tfruit\t\n1\tfig\t\n\t\t\n2\tplum\t\n3\tfig\t\n",
        "Harvest\n\nid,fruit\n\"1\n1\",fig\n2\" wide,plum\n\"\"\"3\"\"\",fig,,\n",
    ] {
        sandbox.write("table", text);
        for field in ["fruit", "2", "-1"] {
            assert_eq!(count(&format!("--csv -f {field}"), text).text(), FRUIT, "{text:?}");
            assert_eq!(
                sandbox.run(&format!("count --csv -f {field} --chunk-size 3 table")).text(),
                FRUIT,
                "{text:?}"
            );
        }
    }
}

#[test]
fn lines_above_the_header_are_reported() {
    let run = count("--csv -f fruit", "Harvest, 2026\nby weight\nid,fruit\n1,fig\n");
    assert_eq!(run.says("passed over 2 lines").says("Harvest, 2026").text(), "1\tfig\n");
}

#[test]
fn each_file_has_its_own_columns_and_separator() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "fruit,kg,ripe\nfig,2,y\nplum,9,n\n").write("b", "Ripe;KG;Fruit\ny;5;fig\ny;1;plum\n");
    let run = sandbox.write("empty", "").run("count --csv -f fruit --weight kg --where ripe=y a empty b");
    assert_eq!(run.text(), "7\tfig\n1\tplum\n");
}

#[test]
fn an_exact_name_wins_over_a_number_a_list_and_a_range() {
    let text = "a,b,\"a,b\",1,2-3\nv,w,x,y,z\n";
    for (field, key) in [("a,b", "x"), ("b,a", "w\tv"), ("1", "y"), ("2", "w"), ("2-3", "z"), ("3-4", "x\ty")]
    {
        assert_eq!(count(&format!("--csv -f {field}"), text).text(), format!("1\t{key}\n"), "{field}");
    }
    assert_eq!(count("--csv -f a,b", "a,b\nv;,w\n").text(), "1\tv;\tw\n");
    assert_eq!(count("--csv -f 1,2", "a;b\n1,2;w\n").text(), "1\t1,2\tw\n");
}

#[test]
fn without_a_header_every_row_counts() {
    assert_eq!(count("--csv --no-header -f -1", "1;fig\n2;x;plum\n3;fig\n").text(), FRUIT);
    count("--csv --no-header -f fruit", "1,fig\n").fails(2).says("--no-header");
}

#[test]
fn a_missing_column_lists_those_there_are() {
    count("--csv -f fruit --weight price", "id,fruit\n1,fig\n")
        .fails(1)
        .says(r#""price""#)
        .says(r#""id", "fruit""#);
}

#[test]
fn wide_and_short_rows_are_skipped_with_their_line() {
    let text = "id,fruit\r1,fig\r2,Smith, Granny\r3\r";
    let sandbox = Sandbox::new();
    for run in [count("--csv -f fruit", text), sandbox.write("table", text).run("count --csv -f fruit table")]
    {
        assert_eq!(run.says("skipped 2").says("line 3").says("Granny").text(), "1\tfig\n");
    }
    count("--csv -f fruit --strict", text).fails(1).says("line 3");
}

#[test]
fn an_unclosed_quote_fails_at_the_row_that_opened_it() {
    let sandbox = Sandbox::new();
    for rest in ["3,fig\n".into(), "3,\"fig\"\n4,fig\n".into(), "3,fig\n".repeat(900_000)] {
        let text = format!("id,fruit\n1,fig\n2,\"plum\n{rest}");
        let from_file = sandbox.write("table", &text).run("count --csv -f fruit -m 16M table");
        for run in [from_file, count("--csv -f fruit -m 16M", &text)] {
            run.fails(1).says("line 3: a quote in this row");
        }
    }
}

#[test]
fn cells_go_through_filters_and_kinds() {
    let text = "host,note\n10.0.0.1,\"Ripe \"\"figs\"\",\nripe\"\n010.0.0.1,sour\n";
    assert_eq!(count("--csv -f host --ips", text).text(), "2\t10.0.0.1\n");
    assert_eq!(count("--csv -f note --words --vgrep sour", text).text(), "2\tripe\n1\tfigs\n");
    assert_eq!(count("--csv -f note --grep figs", text).text(), "1\tRipe \"figs\",\\nripe\n");
}
