//! Host names: their order, and when two of them mean one machine.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;

/// Numbers count by their value, so `node2` comes before `node10`.
pub fn natural_order(left: &str, right: &str) -> Ordering {
    /// Each piece is one other sign, or a number. A number sorts as a `0` would, and then by its length and its digits.
    fn pieces(name: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit()).map(|piece| {
            let digits = &piece[piece.iter().take_while(|byte| **byte == b'0').count()..];
            (if piece[0].is_ascii_digit() { b'0' } else { piece[0] }, digits.len(), digits)
        })
    }
    pieces(left).cmp(pieces(right)).then_with(|| left.cmp(right))
}

/// What the cell's files `host_aliases` and `bootstrap` say of host names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamingRules {
    /// The opposite of `ignore_fqdn`.
    heeds_domains: bool,
    /// From each further name of a machine to its first.
    aliases: BTreeMap<String, String>,
}

impl NamingRules {
    /// Each of `machines` lists the names of one.
    pub fn new(heeds_domains: bool, machines: &[Vec<&str>]) -> NamingRules {
        let mut rules = NamingRules { heeds_domains, aliases: BTreeMap::new() };
        for (first, others) in machines.iter().filter_map(|names| names.split_first()) {
            for alias in others {
                rules.aliases.insert(rules.plain(alias), rules.plain(first));
            }
        }
        rules
    }

    pub fn heeds_domains(&self) -> bool {
        self.heeds_domains
    }

    /// All names of one machine have the same key.
    pub fn key(&self, name: &str) -> String {
        let plain = self.plain(name);
        self.aliases.get(&plain).cloned().unwrap_or(plain)
    }

    pub fn are_same(&self, left: &str, right: &str) -> bool {
        left == right || self.key(left) == self.key(right)
    }

    /// Names that differ in their domains alone may be those of two machines.
    pub fn surely_same(&self, left: &str, right: &str) -> bool {
        let has_other_domain = left.contains('.')
            && right.contains('.')
            && self.plain(left) == self.plain(right)
            && !left.eq_ignore_ascii_case(right);
        self.are_same(left, right) && !has_other_domain
    }

    /// Whether it may stand for a host that is called otherwise, case and a missing domain aside.
    pub fn may_be_other_name(&self, name: &str) -> bool {
        !self.aliases.is_empty() || name.contains('.')
    }

    fn plain(&self, name: &str) -> String {
        let is_whole = self.heeds_domains || name.parse::<Ipv4Addr>().is_ok();
        let kept = if is_whole { name } else { name.split('.').next().unwrap_or(name) };
        kept.to_ascii_lowercase()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_names_sort_by_their_value() {
        let sorted =
            ["a", "node", "node-1", "node0", "node01", "node1", "node1b", "node2", "node10", "nodea", "r2n10", "r10n2"];
        for (at, left) in sorted.iter().enumerate() {
            for (other, right) in sorted.iter().enumerate() {
                assert_eq!(natural_order(left, right), at.cmp(&other), "{left} and {right}");
            }
        }
    }

    #[test]
    fn aliases_and_domains_decide_which_names_are_one_machine() {
        let machines = [vec!["node1.lab", "node1-ib", "fast.lab"]];
        for (heeds_domains, left, right, are_same) in [
            (false, "node1", "NODE1.other.org", true),
            (false, "node1-ib.lab", "fast", true),
            (false, "node1", "node10", false),
            (false, "10.0.0.1", "10.0.0.2", false),
            (true, "node1.lab", "node1.other.org", false),
            (true, "node1-ib", "fast.lab", true),
            (true, "fast", "node1.lab", false),
        ] {
            assert_eq!(NamingRules::new(heeds_domains, &machines).are_same(left, right), are_same, "{left} {right}");
        }
    }
}
