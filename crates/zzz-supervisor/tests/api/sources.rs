//! A crate's items, read from its sources, and the names under which its documentation shows them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use quote::ToTokens;
use syn::{Attribute, Ident, Item, ItemMacro, UseTree, Visibility};

#[derive(Default)]
pub struct Crate {
    pub manifest: String,
    pub items: Vec<(Module, Item)>,
    /// From the path at which an item is defined, to its public path and the conditions on that.
    pub exports: BTreeMap<String, (String, String)>,
    macros: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Module {
    /// Empty, or with `::` at its end.
    pub path: String,
    /// Its `cfg` attributes, and those above it.
    pub conditions: String,
    is_public: bool,
    folder: PathBuf,
}

impl Crate {
    pub fn read(folder: &Path) -> Self {
        let mut it = Self { manifest: fs::read_to_string(folder.join("Cargo.toml")).unwrap(), ..Self::default() };
        let root =
            Module { path: String::new(), conditions: String::new(), is_public: true, folder: folder.join("src") };
        it.take(&root, parse(&root.folder.join("lib.rs")));
        it
    }

    fn take(&mut self, module: &Module, items: Vec<Item>) {
        for item in items {
            match item {
                Item::Mod(inner) if attributes(&inner.attrs, &["cfg"]).contains("(test)") => {}
                Item::Mod(inner) => {
                    let below = Module {
                        path: format!("{}{}::", module.path, inner.ident),
                        conditions: module.conditions.clone() + &attributes(&inner.attrs, &["cfg"]),
                        is_public: module.is_public && is_shown(&inner.vis, &inner.attrs),
                        folder: module.folder.join(inner.ident.to_string()),
                    };
                    let flat = below.folder.with_extension("rs");
                    let file = if flat.exists() { flat } else { below.folder.join("mod.rs") };
                    self.take(&below, inner.content.map_or_else(|| parse(&file), |(_, items)| items));
                }
                Item::Use(export) if module.is_public && is_shown(&export.vis, &export.attrs) => {
                    let conditions = module.conditions.clone() + &attributes(&export.attrs, &["cfg"]);
                    self.export(module, &module.path, &export.tree, &conditions);
                }
                Item::Macro(it) => self.take_macro(module, it),
                item => {
                    if let Some((name, _)) = name_of(&item).filter(|&(_, is_shown)| module.is_public && is_shown) {
                        let path = format!("{}{name}", module.path);
                        self.exports.insert(path.clone(), (path, module.conditions.clone()));
                    }
                    self.items.push((module.clone(), item));
                }
            }
        }
    }

    fn export(&mut self, module: &Module, from: &str, tree: &UseTree, conditions: &str) {
        let (old, new) = match tree {
            UseTree::Path(it) => return self.export(module, &format!("{from}{}::", it.ident), &it.tree, conditions),
            UseTree::Group(it) => return it.items.iter().for_each(|tree| self.export(module, from, tree, conditions)),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
            UseTree::Glob(_) => panic!("export the items of {from} by name"),
        };
        let other = self.exports.insert(format!("{from}{old}"), (format!("{}{new}", module.path), conditions.into()));
        assert!(other.is_none(), "{from}{old} has two public paths");
    }

    /// Expands one that repeats some items for each of a list of names. The call of any other is kept as an item.
    fn take_macro(&mut self, module: &Module, it: ItemMacro) {
        let tokens = it.mac.tokens.to_string();
        if let Some(name) = &it.ident {
            assert!(attributes(&it.attrs, &["macro_export"]).is_empty(), "an exported macro cannot be listed");
            self.macros.insert(name.to_string(), tokens);
            return;
        }
        let expand = |definition: &String| {
            let body = definition.split_once("=> { $ (")?.1.rsplit_once(") * }")?.0;
            let name = definition.strip_prefix("($ (")?.split_once(" :")?.0;
            syn::parse_file(&tokens.split(',').map(|argument| body.replace(name, argument)).collect::<String>()).ok()
        };
        match self.macros.get(&text(&it.mac.path)).and_then(expand) {
            Some(file) => self.take(module, file.items),
            None => self.items.push((module.clone(), Item::Macro(it))),
        }
    }

    pub fn definition_of(&self, call: &ItemMacro) -> Option<&str> {
        self.macros.get(&text(&call.mac.path)).map(String::as_str)
    }
}

fn parse(file: &Path) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap().items
}

/// With whether it is public and not hidden.
pub fn name_of(item: &Item) -> Option<(&Ident, bool)> {
    let (name, visibility, attributes) = match item {
        Item::Const(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Enum(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Fn(it) => (&it.sig.ident, &it.vis, &it.attrs),
        Item::Static(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Struct(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Trait(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Type(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Union(it) => (&it.ident, &it.vis, &it.attrs),
        _ => return None,
    };
    Some((name, is_shown(visibility, attributes)))
}

pub fn is_shown(visibility: &Visibility, all: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_)) && !is_hidden(all)
}

pub fn is_hidden(all: &[Attribute]) -> bool {
    all.iter().any(|attribute| text(attribute) == "#[doc(hidden)]")
}

/// Those of `all` that have one of these names, each after a space.
pub fn attributes(all: &[Attribute], names: &[&str]) -> String {
    let wanted = all.iter().filter(|attribute| names.iter().any(|name| attribute.path().is_ident(name)));
    wanted.map(|attribute| format!(" {}", text(attribute))).collect()
}

pub fn text(tokens: &impl ToTokens) -> String {
    tidy(&tokens.to_token_stream().to_string())
}

/// Spaces tokens roughly as rustfmt does, and drops trailing commas, which depend on the width of a line.
pub fn tidy(tokens: &str) -> String {
    let tight = [" ::", ":: ", " <", "< ", " >", " (", " ,", " :", " ;", " !", "& ", "# ", "$ "];
    let text = tight.iter().fold(tokens.to_owned(), |text, token| text.replace(token, token.trim()));
    let mended = [(",)", ")"), (",>", ">"), ("->(", "-> ("), ("=(", "= ("), (":(", ": ("), (",(", ", (")];
    mended.iter().fold(text, |text, (old, new)| text.replace(old, new)).trim_end_matches(',').to_owned()
}
