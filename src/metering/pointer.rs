//! JSON Pointers (RFC 6901), merged into a tree so that one pass over a document serves them all.

/// The longest key that a pointer may name, in bytes.
pub const LONGEST_KEY: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pointer(String);

impl Pointer {
    pub fn parse(text: &str) -> Result<Self, String> {
        if !text.is_empty() && !text.starts_with('/') {
            return Err(r#"expected a JSON Pointer, such as "/usage/total_tokens""#.into());
        }
        if text.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return Err("in a JSON Pointer, write a key's `~` as `~0` and its `/` as `~1`".into());
        }
        if text.split('/').any(|key| key.len() > LONGEST_KEY) {
            return Err(format!("a key in a JSON Pointer is at most {LONGEST_KEY} bytes long"));
        }
        Ok(Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn keys(&self) -> impl Iterator<Item = String> {
        self.0.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"))
    }
}

/// A node of the tree: a position in a document that some pointer leads to or through.
pub type NodeId = usize;

pub const ROOT: NodeId = 0;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tree {
    /// The edges, each a parent and a key. The edge at index `i` leads to node `i + 1`.
    steps: Vec<(NodeId, String)>,
    units: Vec<(NodeId, usize)>,
}

impl Tree {
    pub fn add(&mut self, pointer: &Pointer, unit: usize) {
        let node = pointer.keys().fold(ROOT, |parent, key| {
            self.child(parent, key.as_bytes()).unwrap_or_else(|| {
                self.steps.push((parent, key));
                self.steps.len()
            })
        });
        self.units.push((node, unit));
    }

    pub fn child(&self, parent: NodeId, key: &[u8]) -> Option<NodeId> {
        self.steps.iter().position(|step| step.0 == parent && step.1.as_bytes() == key).map(|at| at + 1)
    }

    pub fn units_at(&self, node: NodeId) -> impl Iterator<Item = usize> {
        self.units.iter().filter(move |(at, _)| *at == node).map(|&(_, unit)| unit)
    }
}
