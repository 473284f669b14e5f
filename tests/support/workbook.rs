//! Excel workbooks, written by hand.

use std::io::{Cursor, Write};

/// A workbook with these sheets. A cell that starts with `=` is a number, `?` is a formula that
/// has no value, and `^` is merged with the cell above it, in the first column.
pub fn workbook(sheets: &[(&str, &[&[&str]])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, text: &str| {
        archive
            .start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    };
    let office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut listed = String::new();
    let mut links = String::new();
    for (number, (name, rows)) in (1..).zip(sheets) {
        listed += &format!(r#"<sheet name="{name}" sheetId="{number}" r:id="s{number}"/>"#);
        links += &format!(
            r#"<Relationship Id="s{number}" Type="{office}/worksheet" Target="worksheets/{number}.xml"/>"#
        );
        let cell = |text: &&str| match text.strip_prefix('=') {
            Some(number) => format!("<c><v>{number}</v></c>"),
            None if *text == "?" => "<c><f>1+1</f><v/></c>".to_owned(),
            None if *text == "^" => "<c/>".to_owned(),
            None => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
        };
        let row =
            |cells: &&[&str]| format!("<row>{}</row>", String::from_iter(cells.iter().map(cell)));
        let merged = (0..rows.len()).filter(|&at| rows[at][0] == "^");
        let merged =
            String::from_iter(merged.map(|at| format!(r#"<mergeCell ref="A{at}:A{}"/>"#, at + 1)));
        let rows = String::from_iter(rows.iter().map(row));
        add(
            &format!("xl/worksheets/{number}.xml"),
            &format!(
                "<worksheet><sheetData>{rows}</sheetData><mergeCells>{merged}</mergeCells>\
                 </worksheet>"
            ),
        );
    }
    let root = format!(
        r#"<Relationship Id="w" Type="{office}/officeDocument" Target="xl/workbook.xml"/>"#
    );
    add(
        "_rels/.rels",
        &format!("<Relationships>{root}</Relationships>"),
    );
    add(
        "xl/workbook.xml",
        &format!(r#"<workbook xmlns:r="{office}"><sheets>{listed}</sheets></workbook>"#),
    );
    add(
        "xl/_rels/workbook.xml.rels",
        &format!("<Relationships>{links}</Relationships>"),
    );
    archive.finish().unwrap().into_inner()
}
