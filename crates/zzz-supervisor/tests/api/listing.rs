//! A crate's public API, one fact to a line. Each begins with the item that it is about, so a sorted list reads well.
//!
//! The names of arguments are left out. Variants and fields are numbered, since some serde formats go by position.

use std::collections::BTreeSet;

use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Attribute, Fields, FnArg, Generics, ImplItem, Item, ItemImpl, Signature, Token, TraitItem};

use crate::sources::{Crate, attributes, is_hidden, is_shown, name_of, text, tidy};

/// The attributes that a user's program or data can depend on.
const BINDING: &[&str] = &["cfg", "cfg_attr", "non_exhaustive", "repr", "serde"];

pub fn of(source: &Crate) -> BTreeSet<String> {
    let mut lines = BTreeSet::from_iter(features(&source.manifest));
    let (mut public, mut private, mut unseen) = (BTreeSet::new(), BTreeSet::new(), source.exports.clone());
    for (module, item) in &source.items {
        let Some((name, _)) = name_of(item) else { continue };
        if let Some((path, conditions)) = unseen.remove(&format!("{}{name}", module.path)) {
            lines.insert(format!("{path}: exported{conditions}"));
            lines.extend(facts(item).into_iter().map(|fact| format!("{path}: {fact}")));
            public.insert(name.to_string());
        } else if matches!(item, Item::Struct(_) | Item::Enum(_) | Item::Trait(_)) && !module.path.ends_with("sealed::")
        {
            private.insert(name.to_string());
        }
    }
    assert!(unseen.is_empty(), "export these from the modules that define them: {:?}", unseen.keys());

    let private = &private - &public;
    for (module, item) in &source.items {
        match item {
            Item::Impl(it) if !is_hidden(&it.attrs) => {
                let of_trait = it.trait_.as_ref().map(|(_, path, _)| text(path)).unwrap_or_default();
                let about = format!("{} {of_trait}", text(&it.self_ty));
                if let Some(owner) = first_among(&about, &public).filter(|_| first_among(&about, &private).is_none()) {
                    let facts = facts_of_impl(it).into_iter();
                    lines.extend(facts.map(|fact| format!("{owner}: {fact}{}", module.conditions)));
                }
            }
            // It cannot be expanded here, so it is pinned as it is written.
            Item::Macro(call) => {
                let definition = source.definition_of(call).unwrap_or_default();
                if let Some(owner) = first_among(definition, &public).filter(|_| definition.contains("impl")) {
                    lines.insert(format!("{owner}: {} by {}", text(&call.mac), tidy(definition)));
                }
            }
            _ => {}
        }
    }
    lines
}

fn first_among<'a>(code: &'a str, names: &BTreeSet<String>) -> Option<&'a str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').find(|word| names.contains(*word))
}

/// But for those after a comment that calls them internal. What a feature turns on is its own affair.
fn features(manifest: &str) -> Vec<String> {
    let table: Vec<_> = manifest.lines().skip_while(|line| *line != "[features]").collect();
    let pairs = table.windows(2).take_while(|pair| !pair[1].starts_with('['));
    let feature = |pair: &[&str]| match pair[1].split_once(" = ")? {
        _ if pair[0].starts_with("# Internal") || pair[1].starts_with('#') => None,
        ("default", _) => Some(format!("[features] {}", pair[1])),
        (name, _) => Some(format!("[features] {name}")),
    };
    pairs.filter_map(feature).collect()
}

fn facts(item: &Item) -> Vec<String> {
    let mut facts = Vec::new();
    match item {
        Item::Const(it) => facts.push(format!("const {}{}", text(&it.ty), binding(&it.attrs))),
        Item::Fn(it) => facts.push(signature(&it.sig) + &binding(&it.attrs)),
        Item::Struct(it) => {
            let is_open = it.fields.iter().all(|field| is_shown(&field.vis, &field.attrs));
            let shape = if is_open { format!("of {} fields", it.fields.len()) } else { "with private fields".into() };
            // A struct that is free to grow does not pin how many fields it has.
            let shape = if binding(&it.attrs).contains("non_exhaustive") { "that can grow".into() } else { shape };
            facts.push(format!("struct{} {shape}{}", generics(&it.generics), binding(&it.attrs)));
            facts.extend(derives(&it.attrs).chain(fields(&it.fields, false)));
        }
        Item::Enum(it) => {
            let can_grow = binding(&it.attrs).contains("non_exhaustive");
            let shape = if can_grow { "that can grow".into() } else { format!("of {} variants", it.variants.len()) };
            facts.push(format!("enum{} {shape}{}", generics(&it.generics), binding(&it.attrs)));
            facts.extend(derives(&it.attrs));
            for (number, variant) in it.variants.iter().enumerate().filter(|(_, it)| !is_hidden(&it.attrs)) {
                let (name, attributes) = (&variant.ident, binding(&variant.attrs));
                let fields: Vec<_> = fields(&variant.fields, true).collect();
                if attributes.contains("non_exhaustive") {
                    facts.push(format!("variant {number:02} {name}{attributes}"));
                    facts.extend(fields.iter().map(|field| format!("variant {number:02} {name} {field}")));
                } else {
                    let fields = if fields.is_empty() { String::new() } else { format!("({})", fields.join(", ")) };
                    facts.push(format!("variant {number:02} {name}{fields}{attributes}"));
                }
            }
        }
        Item::Trait(it) => {
            let (unsafety, colon, above) = (&it.unsafety, &it.colon_token, &it.supertraits);
            let head = text(&quote!(#unsafety trait));
            facts.push(format!(
                "{head}{}{}{}",
                generics(&it.generics),
                text(&quote!(#colon #above)),
                binding(&it.attrs)
            ));
            let members: Vec<_> = it.items.iter().filter_map(member).collect();
            // On one line, since one more breaks those who have implemented it.
            let required: Vec<_> = members.iter().filter(|(.., has_default)| !has_default).map(|it| &*it.0).collect();
            facts.push(format!("requires {}", required.join(", ")));
            facts.extend(members.into_iter().map(|(_, fact, _)| fact));
        }
        other => panic!("this kind of item cannot be listed yet: {}", text(other)),
    }
    facts
}

/// Its name, its line, and whether it has a default.
fn member(item: &TraitItem) -> Option<(String, String, bool)> {
    let (attributes, name, fact, has_default) = match item {
        TraitItem::Fn(it) => (&it.attrs, &it.sig.ident, signature(&it.sig), it.default.is_some()),
        TraitItem::Const(it) => {
            (&it.attrs, &it.ident, format!("const {}: {}", it.ident, text(&it.ty)), it.default.is_some())
        }
        TraitItem::Type(it) => {
            let fact = format!("type {}{}: {}", it.ident, generics(&it.generics), text(&it.bounds));
            (&it.attrs, &it.ident, fact, it.default.is_some())
        }
        other => panic!("this kind of member cannot be listed yet: {}", text(other)),
    };
    (!is_hidden(attributes)).then(|| (name.to_string(), fact + &binding(attributes), has_default))
}

fn facts_of_impl(it: &ItemImpl) -> Vec<String> {
    let of_trait = it.trait_.as_ref().map(|(_, path, _)| format!(" {} for", text(path))).unwrap_or_default();
    let head = format!("impl{}{of_trait} {}{}", generics(&it.generics), text(&it.self_ty), binding(&it.attrs));
    let members = it.items.iter().filter_map(|item| match item {
        ImplItem::Fn(it) if is_shown(&it.vis, &it.attrs) => Some(signature(&it.sig) + &binding(&it.attrs)),
        ImplItem::Const(it) if is_shown(&it.vis, &it.attrs) => {
            Some(format!("const {}: {}{}", it.ident, text(&it.ty), binding(&it.attrs)))
        }
        ImplItem::Type(it) => Some(format!("type {} = {}", it.ident, text(&it.ty))),
        ImplItem::Macro(it) => panic!("a macro in an impl cannot be listed yet: {}", text(it)),
        _ => None,
    });
    members.map(|member| format!("{head} {{ {member} }}")).chain(it.trait_.as_ref().map(|_| head.clone())).collect()
}

fn fields(fields: &Fields, is_variant: bool) -> impl Iterator<Item = String> {
    let shown = fields.iter().enumerate().filter(move |(_, it)| is_variant || is_shown(&it.vis, &it.attrs));
    shown.map(move |(number, field)| {
        let place = match &field.ident {
            Some(name) => format!("field {number} {name}: "),
            None if is_variant => String::new(),
            None => format!("field {number}: "),
        };
        let from = attributes(&field.attrs, &["from"]);
        format!("{place}{}{}{from}", text(&field.ty), binding(&field.attrs))
    })
}

fn derives(all: &[Attribute]) -> impl Iterator<Item = String> {
    let lists = all.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let paths = lists.flat_map(|it| it.parse_args_with(Punctuated::<syn::Path, Token![,]>::parse_terminated).unwrap());
    paths.map(|path| format!("derives {}", path.segments.last().unwrap().ident))
}

fn signature(it: &Signature) -> String {
    let argument = |argument: &FnArg| match argument {
        FnArg::Receiver(it) => text(&it.ty).replace("Self", "self"),
        FnArg::Typed(it) => text(&it.ty),
    };
    let Signature { constness, asyncness, unsafety, ident, generics, output, .. } = it;
    let (arguments, bounds) = (it.inputs.iter().map(argument).collect::<Vec<_>>().join(", "), &generics.where_clause);
    let head = text(&quote!(#constness #asyncness #unsafety fn #ident #generics));
    format!("{head}({arguments}) {}", text(&quote!(#output #bounds))).trim_end().to_owned()
}

fn generics(it: &Generics) -> String {
    let bounds = &it.where_clause;
    text(&quote!(#it #bounds))
}

fn binding(all: &[Attribute]) -> String {
    attributes(all, BINDING)
}
