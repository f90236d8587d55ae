//! `qquota`.

use super::put;
use super::xml::{Xml, escape};
use crate::protocol::QuotaLine;
use crate::syntax::config::quota::FILTERS;
use crate::syntax::join;

pub fn filters(line: &QuotaLine) -> String {
    join(
        FILTERS
            .iter()
            .zip(&line.filters)
            .filter_map(|(keyword, filter)| Some(format!("{keyword} {}", filter.as_ref()?))),
        " ",
    )
}

pub fn text(lines: &[QuotaLine]) -> String {
    let mut text = if lines.is_empty() {
        String::new()
    } else {
        format!("resource quota rule limit                filter\n{}\n", "-".repeat(80))
    };
    for line in lines {
        let limit = format!(
            "{}={}{}",
            line.resource,
            line.used.as_ref().map_or(String::new(), |used| format!("{used}/")),
            line.limit
        );
        put!(
            text,
            "{:<18} {limit:<20} {}\n",
            line.rule,
            Some(filters(line)).filter(|filters| !filters.is_empty()).unwrap_or("-".to_owned())
        );
    }
    text
}

pub fn xml(lines: &[QuotaLine]) -> String {
    let mut xml = Xml::new(1);
    xml.element("qquota_result xmlns=\"http://arc.liv.ac.uk/repos/darcs/sge/source/source/dist/util/resources/schemas/qquota/qquota.xsd\"", |xml| {
        for line in lines {
            xml.line(format_args!("<qquota_rule name='{}'>", escape(&line.rule)));
            for (keyword, filter) in FILTERS.iter().zip(&line.filters).filter_map(|(keyword, filter)| Some((keyword, filter.as_ref()?))) {
                for (prefix, names) in [("", &filter.included), ("x", &filter.excluded)] {
for name in names {
xml.line(format_args!("  <{prefix}{keyword}>{}</{prefix}{keyword}>", escape(name)));
}
                }
            }
            let used = line.used.as_ref().map_or(String::new(), |used| format!(" value='{used}'"));
            xml.line(format_args!("  <limit resource='{}' limit='{}'{used}/>", escape(&line.resource), escape(&line.limit)));
            xml.line("</qquota_rule>");
        }
    });
    xml.finish()
}
