//! Which template a call names, and which templates a run can reach.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::has_tag;
use crate::manifest::problem::Quoted;
use crate::manifest::{Kind, Path, Problem, ProblemKind, Template, TemplateRef, Templates, WorkflowSpec};

/// The object that holds a template. None is the spec being validated.
pub(super) type TemplateOwner<'a> = Option<&'a (Kind, String)>;

#[derive(Clone, Copy)]
pub(super) struct FoundTemplate<'a> {
    pub owner: TemplateOwner<'a>,
    pub index: usize,
    pub template: &'a Template,
}

pub(super) enum Resolution<'a> {
    Found(FoundTemplate<'a>),
    /// The name has a tag, so the template is known only at run time.
    Dynamic,
    NoObject,
    NoTemplate(&'a WorkflowSpec),
}

pub(super) struct Library<'a> {
    pub templates: &'a Templates,
    specs: BTreeMap<TemplateOwner<'a>, IndexedSpec<'a>>,
    /// All of the spec's own templates, then those of other objects that they lead to.
    pub reached: Vec<FoundTemplate<'a>>,
    /// Whether a run may reach templates that are not in `reached`, because a tag names one or its object is
    /// missing.
    pub is_incomplete: bool,
}

struct IndexedSpec<'a> {
    spec: &'a WorkflowSpec,
    by_name: HashMap<&'a str, usize>,
}

impl<'a> IndexedSpec<'a> {
    fn new(spec: &'a WorkflowSpec) -> Self {
        let names = spec.templates.iter().enumerate().rev();
        Self { spec, by_name: names.map(|(index, template)| (template.name.as_str(), index)).collect() }
    }
}

impl<'a> Library<'a> {
    pub fn gather(spec: &'a WorkflowSpec, templates: &'a Templates) -> Self {
        let own = spec.templates.iter().enumerate();
        let mut library = Self {
            templates,
            specs: BTreeMap::from([(None, IndexedSpec::new(spec))]),
            reached: own.map(|(index, template)| FoundTemplate { owner: None, index, template }).collect(),
            is_incomplete: false,
        };
        let mut seen = HashSet::new();
        for hook in spec.hooks.values() {
            library.reach(None, &hook.template, hook.template_ref.as_ref(), &mut seen);
        }
        let mut next = 0;
        while let Some(&FoundTemplate { owner, template, .. }) = library.reached.get(next) {
            next += 1;
            for step in with_inline(template).into_iter().flat_map(Template::calls) {
                library.reach(owner, &step.template, step.template_ref.as_ref(), &mut seen);
                library.reach(owner, &step.on_exit, None, &mut seen);
                for hook in step.hooks.values() {
                    library.reach(owner, &hook.template, hook.template_ref.as_ref(), &mut seen);
                }
            }
        }
        library
    }

    fn reach(
        &mut self,
        from: TemplateOwner<'a>,
        name: &str,
        reference: Option<&TemplateRef>,
        seen: &mut HashSet<(TemplateOwner<'a>, usize)>,
    ) {
        if let Some((key, spec)) = reference.and_then(|reference| self.object(reference)) {
            self.specs.entry(Some(key)).or_insert_with(|| IndexedSpec::new(spec));
        }
        match self.find(from, name, reference) {
            Resolution::Found(callee)
                if callee.owner.is_some() && seen.insert((callee.owner, callee.index)) =>
            {
                self.reached.push(callee);
            }
            Resolution::Dynamic | Resolution::NoObject => self.is_incomplete = true,
            Resolution::Found(_) | Resolution::NoTemplate(_) => {}
        }
    }

    fn object(&self, reference: &TemplateRef) -> Option<(&'a (Kind, String), &'a WorkflowSpec)> {
        let key = (Kind::of_template(reference.cluster_scope), reference.name.clone());
        self.templates.get_key_value(&key).map(|(key, spec)| (key, &**spec))
    }

    pub fn find(
        &self,
        from: TemplateOwner<'a>,
        name: &str,
        reference: Option<&TemplateRef>,
    ) -> Resolution<'a> {
        let name = reference.map_or(name, |reference| &reference.template);
        if has_tag(name) || reference.is_some_and(|reference| has_tag(&reference.name)) {
            return Resolution::Dynamic;
        }
        let owner = match reference.map(|reference| self.object(reference)) {
            None => from,
            Some(Some((key, _))) => Some(key),
            Some(None) => return Resolution::NoObject,
        };
        let Some(IndexedSpec { spec, by_name }) = self.specs.get(&owner) else { return Resolution::NoObject };
        match by_name.get(name) {
            Some(&index) => {
                Resolution::Found(FoundTemplate { owner, index, template: &spec.templates[index] })
            }
            None => Resolution::NoTemplate(spec),
        }
    }

    /// The `templateDefaults` that may apply to a template of this object.
    pub fn defaults(&self, owner: TemplateOwner<'a>) -> impl Iterator<Item = &'a Template> + use<'a> {
        let of = |owner| self.specs.get(&owner).and_then(|indexed| indexed.spec.template_defaults.as_deref());
        [of(None), of(owner)].into_iter().flatten()
    }

    pub fn objects(&self) -> impl Iterator<Item = &'a (Kind, String)> {
        self.specs.keys().copied().flatten()
    }
}

/// The template and all that are written inline in it, at any depth.
pub(super) fn with_inline(template: &Template) -> Vec<&Template> {
    let mut found = vec![template];
    let mut next = 0;
    while let Some(&template) = found.get(next) {
        next += 1;
        found.extend(template.calls().filter_map(|step| step.inline.as_deref()));
    }
    found
}

/// The problem with a reference to a WorkflowTemplate or ClusterWorkflowTemplate that was not found.
pub(in crate::manifest) fn missing_object(
    kind: Kind,
    name: &str,
    path: Path,
    templates: &Templates,
) -> Problem {
    let mut problem =
        Problem::new(ProblemKind::Invalid, path, format!("there is no {kind} named {}", Quoted(name)));
    let cluster_scope = kind != Kind::ClusterWorkflowTemplate;
    let other = Kind::of_template(cluster_scope);
    if templates.contains_key(&(other, name.to_owned())) {
        problem.help(format!("there is a {other} of that name; set `clusterScope: {cluster_scope}`"));
    } else {
        problem.suggest(name, templates.keys().filter(|key| key.0 == kind).map(|key| &key.1).take(1000));
    }
    problem
}
