//! Excel workbooks, written by hand.

use std::io::{Cursor, Write};

/// A workbook with these sheets. A cell that starts with `=` is a number, with `@` one that is
/// formatted as a date, with `~` one that is formatted as a duration, and with `#` an error value.
/// `?` is a formula that has no value. `^` is merged with the cell above, and `<` with the one before.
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
        let mut merged = String::new();
        let mut written = String::new();
        for (line, cells) in (1..).zip(rows.iter()) {
            written += "<row>";
            for (number, text) in (1..).zip(cells.iter()) {
                let [before, column] = [number - 1, number].map(letters);
                let own = format!("{column}{line}");
                let (attributes, content) = match text.split_at_checked(1).unwrap_or(("", text)) {
                    ("=", number) => ("", format!("<v>{number}</v>")),
                    ("@", days) => (r#"s="1""#, format!("<v>{days}</v>")),
                    ("~", days) => (r#"s="2""#, format!("<v>{days}</v>")),
                    ("#", _) => (r#"t="e""#, format!("<v>{text}</v>")),
                    ("?", "") => ("", "<f>1+1</f><v/>".to_owned()),
                    (mark @ ("^" | "<"), "") => {
                        let first = match mark {
                            "^" => format!("{column}{}", line - 1),
                            _ => format!("{before}{line}"),
                        };
                        merged += &format!(r#"<mergeCell ref="{first}:{own}"/>"#);
                        ("", String::new())
                    }
                    _ => (r#"t="inlineStr""#, format!("<is><t>{text}</t></is>")),
                };
                written += &format!(r#"<c r="{own}" {attributes}>{content}</c>"#);
            }
            written += "</row>";
        }
        add(
            &format!("xl/worksheets/{number}.xml"),
            &format!(
                "<worksheet><sheetData>{written}</sheetData><mergeCells>{merged}</mergeCells>\
                 </worksheet>"
            ),
        );
    }
    add(
        "xl/styles.xml",
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="46"/></cellXfs></styleSheet>"#,
    );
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

/// The name of the column with this number: A for 1, and AA for 27.
fn letters(number: u8) -> String {
    match number.checked_sub(1) {
        None => String::new(),
        Some(place) => format!("{}{}", letters(place / 26), char::from(b'A' + place % 26)),
    }
}
