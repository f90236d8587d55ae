//! Texts that name hosts: ranges such as `node[01-20]`, and the cell's `host_aliases` and `bootstrap`.

use indexmap::IndexSet;

use super::decode;
use crate::model::host_names::NamingRules;
use crate::model::limits;
use crate::model::value::parse_bool;

pub const ALIASES_FILE: &str = "host_aliases";
pub const BOOTSTRAP_FILE: &str = "bootstrap";

/// Of `bootstrap`, only `ignore_fqdn` counts.
pub fn naming_rules(aliases: &[u8], bootstrap: &[u8]) -> NamingRules {
    fn lines(text: &str) -> Vec<Vec<&str>> {
        let is_separator = |sign: char| sign.is_whitespace() || ",;".contains(sign);
        let uncommented = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default());
        uncommented.map(|line| line.split(is_separator).filter(|word| !word.is_empty()).collect()).collect()
    }
    let heeds_domains = lines(&decode(bootstrap))
        .iter()
        .any(|line| matches!(line[..], ["ignore_fqdn", value] if parse_bool(value) == Some(false)));
    NamingRules::new(heeds_domains, &lines(&decode(aliases)))
}

/// The names that lists such as `login1,node[01-20,30]` stand for, each once.
pub fn expand(lists: &[String]) -> Result<Vec<String>, String> {
    let mut names = IndexSet::new();
    for list in lists {
        let mut is_in_brackets = false;
        let is_separator = |sign: char| {
            is_in_brackets = sign == '[' || (is_in_brackets && sign != ']');
            !is_in_brackets && (sign == ',' || sign.is_whitespace())
        };
        for item in list.split(is_separator).filter(|item| !item.is_empty()) {
            names.extend(expand_item(item).map_err(|problem| format!("\"{item}\": {problem}"))?);
            if names.len() > limits::LIST {
                return Err(too_many());
            }
        }
    }
    if names.is_empty() { Err("no host is named".to_owned()) } else { Ok(names.into_iter().collect()) }
}

fn too_many() -> String {
    format!("more than {} hosts are named", limits::LIST)
}

fn expand_item(item: &str) -> Result<Vec<String>, String> {
    if item.len() > limits::WORD {
        return Err(format!("it is longer than {} bytes", limits::WORD));
    }
    let (mut names, mut rest) = (vec![String::new()], item);
    while let Some((head, tail)) = rest.split_once('[') {
        let (ranges, tail) = tail.split_once(']').ok_or("its [ is not closed")?;
        let numbers = numbers(ranges)?;
        if names.len() * numbers.len() > limits::LIST {
            return Err(too_many());
        }
        names =
            names.iter().flat_map(|name| numbers.iter().map(move |number| format!("{name}{head}{number}"))).collect();
        rest = tail;
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

/// A range's numbers are as wide as its first.
fn numbers(ranges: &str) -> Result<Vec<String>, String> {
    let mut all = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| if text.starts_with('+') { None } else { text.parse::<u32>().ok() };
        let Some((low, high)) = number(first).zip(number(last)).filter(|(low, high)| low <= high) else {
            return Err(format!("\"{range}\" is neither a number nor a rising range such as 01-20"));
        };
        if all.len() + (high - low) as usize >= limits::LIST {
            return Err(too_many());
        }
        all.extend((low..=high).map(|number| format!("{number:00$}", first.len())));
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_width_and_multiply() {
        for (list, names) in [
            ("node[08-11]", "node08 node09 node10 node11"),
            ("node[9-10,3] login1,node9", "node9 node10 node3 login1"),
            ("r[1-2]n[1, 2].lab", "r1n1.lab r1n2.lab r2n1.lab r2n2.lab"),
        ] {
            assert_eq!(expand(&[list.to_owned()]).unwrap().join(" "), names);
        }
    }

    #[test]
    fn a_bad_or_huge_range_is_refused() {
        for (list, problem) in [
            ("node[3-1]", "rising range"),
            ("node[]", "rising range"),
            ("node[a-c]", "rising range"),
            ("node[1-2", "not closed"),
            ("node[0-4294967295]", "more than 10000"),
            ("r[1-200]n[1-200]", "more than 10000"),
            (",", "no host"),
        ] {
            assert!(expand(&[list.to_owned()]).unwrap_err().contains(problem), "{list}");
        }
    }

    #[test]
    fn the_cells_files_are_read_as_people_save_them() {
        let rules = naming_rules(
            b"\xef\xbb\xbfa a-ib;a-eth, x # b\r\n\r\nb\tb-ib\r\n",
            b"admin_user sge\r\nignore_fqdn  FALSE\r\n",
        );
        assert!(rules.are_same("a", "x") && rules.are_same("a-eth", "a-ib") && rules.are_same("b-ib", "b"));
        assert!(!rules.are_same("a", "b") && !rules.are_same("a", "a.lab"));
        assert!(naming_rules(b"", b"#ignore_fqdn false\n").are_same("a", "a.lab"));
    }
}
