//! The share tree's file: numbered nodes that name their children. It is stored in that form too.

use std::collections::BTreeMap;

use super::{Loaded, TextError};
use crate::model::collections::InsertAll;
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::share_tree::Node;
use crate::syntax::{items, join};

const FIELD: &str = "nodes";
pub const MAX_DEPTH: usize = 32;

pub fn tree(object: &Object) -> Result<Node, String> {
    let lines: Vec<_> =
        (1..).zip(object.fields.get(FIELD).map_or("", String::as_str).lines().map(str::to_owned)).collect();
    read(&lines).map_err(|error| error.problem)
}

pub fn object(root: &Node) -> Object {
    let nodes: Vec<&Node> = root.walk().into_iter().filter_map(|mut path| path.pop()).collect();
    let ids: BTreeMap<*const Node, usize> =
        (0..).zip(&nodes).map(|(id, node)| (std::ptr::from_ref(*node), id)).insert_all();
    let print = |(id, node): (usize, &&Node)| {
        let children = join(node.children.iter().filter_map(|child| ids.get(&std::ptr::from_ref(child))), ",");
        format!(
            "id={id}\nname={}\ntype={}\nshares={}\nchildnodes={}\n",
            node.name,
            u8::from(node.is_project),
            node.shares,
            if children.is_empty() { "NONE" } else { &children }
        )
    };
    Object::named(GLOBAL).with(FIELD, nodes.iter().enumerate().map(print).collect::<String>())
}

/// Marks the nodes that are projects, whatever their file said.
pub fn follow_projects(config: &mut Config) {
    if let Some(Ok(mut root)) = config.get(Kind::ShareTree, GLOBAL).map(tree) {
        root.mark_projects(&|name| config.get(Kind::Project, name).is_some());
        config.put(Kind::ShareTree, object(&root));
    }
}

pub fn root() -> Node {
    Node { name: "Root".to_owned(), shares: 1, ..Node::default() }
}

/// The names along `/project/user`; dots separate them too where there is no slash.
pub fn path(text: &str) -> Vec<&str> {
    text.split(if text.contains('/') { '/' } else { '.' }).filter(|name| !name.is_empty()).collect()
}

pub(super) fn print(object: &Object) -> String {
    object.fields.get(FIELD).cloned().unwrap_or_default()
}

pub(super) fn parse(lines: &[(usize, String)]) -> Result<Loaded, TextError> {
    Ok(Loaded { objects: vec![object(&read(lines)?)], dropped: Vec::new() })
}

/// A node without its children, and their ids.
type Flat = (Node, Vec<u32>);

fn read(lines: &[(usize, String)]) -> Result<Node, TextError> {
    let mut nodes = indexmap::IndexMap::<u32, Flat>::new();
    for (number, line) in lines {
        let (key, value) = line.split_once('=').map_or((line.as_str(), ""), |(key, value)| (key.trim(), value.trim()));
        let count = |text: &str| text.parse::<u32>().map_err(|_| format!("{key}: \"{text}\" is not a whole number"));
        let mut take = || {
            match (key, nodes.last_mut()) {
                ("id", _) => {
                    return nodes
                        .insert(count(value)?, Flat::default())
                        .map_or(Ok(()), |_| Err(format!("two nodes have the id {value}")));
                }
                ("name", Some((_, (node, _)))) => node.name = value.to_owned(),
                ("type", Some((_, (node, _)))) => node.is_project = count(value)? == 1,
                ("shares", Some((_, (node, _)))) => node.shares = count(value)?,
                ("childnodes", Some((_, (_, children)))) => {
                    *children = items(value).map(count).collect::<Result<_, _>>()?
                }
                _ => {
                    return Err(format!(
                        "\"{key}\" is not expected here; each node has id, name, type, shares and childnodes"
                    ));
                }
            }
            Ok(())
        };
        take().map_err(TextError::at(*number))?;
    }
    let first = *nodes.keys().next().ok_or("the file holds no node".to_owned())?;
    let root = assemble(first, &mut nodes, 0)?;
    nodes.keys().next().map_or(Ok(root), |stray| Err(format!("node {stray} is nobody's child").into()))
}

fn assemble(id: u32, nodes: &mut indexmap::IndexMap<u32, Flat>, depth: usize) -> Result<Node, String> {
    let (node, children) =
        nodes.swap_remove(&id).ok_or_else(|| format!("node {id} is missing, or is a child twice"))?;
    if depth > MAX_DEPTH {
        return Err(format!("a share tree may be at most {MAX_DEPTH} deep"));
    }
    Ok(Node {
        children: children.into_iter().map(|child| assemble(child, nodes, depth + 1)).collect::<Result<_, _>>()?,
        ..node
    })
}
