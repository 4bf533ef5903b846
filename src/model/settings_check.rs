//! Validates settings, fills in their defaults, and refuses those that would have no effect.

use std::collections::BTreeSet;

use super::{
    Additive, Buckets, Classic, CompareSpec, Invalid, Keep, Kind, KindName, MechanismName, Metric,
    Mode, Neighbours, Noise, Privacy, Randomizing, SetSettings, Settings, SettingsSpec, SketchedBy,
    Source, limits,
};

impl TryFrom<SettingsSpec> for Settings {
    type Error = Invalid;

    fn try_from(mut spec: SettingsSpec) -> Result<Self, Invalid> {
        refuse_unused(&spec)?;
        spec.sketched_by.get_or_insert_default();
        if spec.privacy.mode != Mode::None {
            spec.key_custody.get_or_insert_default();
        }
        let privacy = match spec.privacy.mode {
            Mode::None => Privacy::None,
            Mode::Encrypted => Privacy::Encrypted,
            Mode::Randomized => Privacy::Randomized(randomizing(&mut spec)?),
            Mode::Noise => Privacy::Noise(noise(&mut spec)?),
        };
        let kind = match spec.kind {
            KindName::Vector => vector_kind(&mut spec)?,
            KindName::Set => set_kind(Source::Set, &mut spec)?,
            KindName::Text => set_kind(text_source(&mut spec)?, &mut spec)?,
            KindName::Fields => set_kind(fields_source(&spec)?, &mut spec)?,
        };
        check_compare(&spec)?;
        let settings = Self { kind, privacy, classic: classic(&spec)?, spec };
        match &settings.kind {
            Kind::Set(set) if set.threshold < settings.score_range().0 => {
                Err(Invalid::new("threshold", settings.threshold_advice()))
            }
            _ => Ok(settings),
        }
    }
}

fn refuse_unused(spec: &SettingsSpec) -> Result<(), Invalid> {
    let privacy = &spec.privacy;
    let (is_vector, is_noisy) = (spec.kind == KindName::Vector, privacy.mode == Mode::Noise);
    let is_randomized = privacy.mode == Mode::Randomized;
    let by = |name| privacy.mechanism == Some(name);
    let buckets = spec.buckets.unwrap_or(usual_buckets(spec));

    let vectors = (is_vector, "vector collections");
    let sets = (!is_vector, "set, text and fields collections");
    let text = (spec.kind == KindName::Text, "text collections");
    let fields = (spec.kind == KindName::Fields, "fields collections");
    let classic = (buckets != Buckets::Learned, "hyperplane and p_stable buckets");
    let p_stable = (buckets == Buckets::PStable, "p_stable buckets");
    let private = (privacy.mode != Mode::None, "private modes");
    let lossy_sets =
        (privacy.mode.is_lossy() && !is_vector, "sets, text and fields in the lossy modes");
    let noise = (is_noisy, "noise mode");
    let noisy_vectors = (is_noisy && is_vector, "vectors in noise mode");
    let noisy_sets = (is_noisy && !is_vector, "sets, text and fields in noise mode");
    let gaussian = (
        is_noisy && (is_vector || by(MechanismName::Gaussian)),
        "the gaussian and hash mechanisms",
    );
    let additive = (
        noisy_sets.0 && (by(MechanismName::Laplace) || by(MechanismName::Gaussian)),
        "sets, text and fields under the laplace and gaussian mechanisms",
    );
    let hash = (by(MechanismName::Hash), "the hash mechanism");
    let randomized_sets = (is_randomized && !is_vector, "sets, text and fields in randomized mode");
    let randomized_vectors = (is_randomized && is_vector, "vectors in randomized mode");
    let settings = [
        ("dim", spec.dim.is_some(), vectors),
        ("metric", spec.metric.is_some(), vectors),
        ("buckets", spec.buckets.is_some(), vectors),
        ("tables", spec.tables.is_some(), classic),
        ("hashes", spec.hashes.is_some(), classic),
        ("width", spec.width.is_some(), p_stable),
        ("threshold", spec.threshold.is_some(), sets),
        ("keep", spec.keep.is_some(), sets),
        ("shingle", spec.shingle.is_some(), text),
        ("keep_text", spec.keep_text.is_some(), text),
        ("fields", spec.fields.is_some(), fields),
        ("typical_size", spec.typical_size.is_some(), lossy_sets),
        ("key_custody", spec.key_custody.is_some(), private),
        ("privacy.epsilon", privacy.epsilon.is_some(), noise),
        ("privacy.max_releases", privacy.max_releases.is_some(), noise),
        ("privacy.allow_payload", privacy.allow_payload.is_some(), noise),
        ("privacy.mechanism", privacy.mechanism.is_some(), noise),
        ("privacy.radius", privacy.radius.is_some(), noisy_vectors),
        ("privacy.delta", privacy.delta.is_some(), gaussian),
        ("privacy.protect", privacy.protect.is_some(), noisy_sets),
        ("privacy.tolerance", privacy.tolerance.is_some(), additive),
        ("privacy.width", privacy.width.is_some(), hash),
        ("privacy.theta", privacy.theta.is_some(), randomized_sets),
        ("privacy.block", privacy.block.is_some(), randomized_vectors),
    ];
    match settings.into_iter().find(|&(_, is_given, (is_used, _))| is_given && !is_used) {
        Some((field, _, (_, users))) => {
            Err(Invalid::new(field, format!("applies only to {users}; leave it out")))
        }
        None => Ok(()),
    }
}

fn check_compare(spec: &SettingsSpec) -> Result<(), Invalid> {
    let Some(compare) = spec.compare else { return Ok(()) };
    if (spec.kind, spec.keep) != (KindName::Set, Some(Keep::Exact)) {
        let detail = "needs the elements, so it applies only to sets in mode none or encrypted, \
                      sketched by the server, with keep \"exact\"";
        return Err(Invalid::new("compare", detail));
    }
    Invalid::unless_in("compare.epsilon", compare.epsilon, CompareSpec::EPSILONS)?;
    if compare.most() == 0 {
        return Err(Invalid::new("compare.budget", "must be at least compare.epsilon"));
    }
    Ok(())
}

fn required<T>(field: &str, value: Option<T>, meaning: &str) -> Result<T, Invalid> {
    value.ok_or_else(|| Invalid::new(field, format!("is required: {meaning}")))
}

fn typical_size(spec: &mut SettingsSpec) -> Result<u32, Invalid> {
    let usual = if spec.kind == KindName::Text { 256 } else { 64 };
    Invalid::unless_in("typical_size", *spec.typical_size.get_or_insert(usual), 1..=16_384)
}

fn randomizing(spec: &mut SettingsSpec) -> Result<Randomizing, Invalid> {
    if spec.kind != KindName::Vector {
        let theta = Invalid::unless_in(
            "privacy.theta",
            *spec.privacy.theta.get_or_insert(4.0),
            0.0..=64.0,
        )?;
        return Ok(Randomizing::Sets { theta, typical_size: typical_size(spec)? });
    }
    if spec.metric.is_some_and(|metric| metric != Metric::Cosine) {
        return Err(Invalid::new("metric", "must be cosine: random scaling keeps only angles"));
    }
    let block =
        spec.privacy.block.map(|it| Invalid::unless_in("privacy.block", it, 2..=64)).transpose()?;
    if block.zip(spec.dim).is_some_and(|(block, dim)| dim % block != 0) {
        return Err(Invalid::new("privacy.block", "must divide dim"));
    }
    Ok(Randomizing::Vectors { block: block.map(|block| block as usize) })
}

fn delta(spec: &mut SettingsSpec) -> Result<f64, Invalid> {
    Invalid::unless_positive("privacy.delta", *spec.privacy.delta.get_or_insert(1e-6), 0.1)
}

fn vector_neighbours(spec: &mut SettingsSpec) -> Result<Neighbours, Invalid> {
    let meaning = "the distance within which two vectors should be hard to tell apart";
    let radius = required("privacy.radius", spec.privacy.radius, meaning)?;
    let radius = Invalid::unless_positive("privacy.radius", radius, 1e9)?;
    let hash_width = match spec.privacy.mechanism.get_or_insert(MechanismName::Gaussian) {
        MechanismName::Gaussian => None,
        MechanismName::Hash if spec.buckets.is_some_and(|it| it != Buckets::PStable) => {
            return Err(Invalid::new("buckets", "must be p_stable for the hash mechanism"));
        }
        MechanismName::Hash => {
            let width = *spec.privacy.width.get_or_insert(10.0 * radius);
            Some(Invalid::unless_positive("privacy.width", width, 1e10)?)
        }
        _ => return Err(Invalid::new("privacy.mechanism", "must be gaussian or hash for vectors")),
    };
    Ok(Neighbours::Vectors { radius, delta: delta(spec)?, hash_width })
}

fn set_neighbours(spec: &mut SettingsSpec) -> Result<Neighbours, Invalid> {
    let additive = match *spec.privacy.mechanism.get_or_insert(MechanismName::Response) {
        MechanismName::Response => None,
        MechanismName::Hash => {
            let detail = "must be response, laplace or gaussian for this kind";
            return Err(Invalid::new("privacy.mechanism", detail));
        }
        name => Some(Additive {
            delta: (name == MechanismName::Gaussian).then(|| delta(spec)).transpose()?,
            tolerance: Invalid::unless_in(
                "privacy.tolerance",
                *spec.privacy.tolerance.get_or_insert(96),
                1..=128,
            )?,
        }),
    };
    let protect =
        Invalid::unless_in("privacy.protect", *spec.privacy.protect.get_or_insert(1), 1..=10_000)?;
    // Nine bits a bin make the index's first tile large.
    let most = if additive.is_some() { 1024 } else { u32::MAX };
    let typical_size = Invalid::unless_in("typical_size", typical_size(spec)?, 1..=most)?;
    Ok(Neighbours::Sets { protect, typical_size, additive })
}

fn noise(spec: &mut SettingsSpec) -> Result<Noise, Invalid> {
    let epsilon =
        required("privacy.epsilon", spec.privacy.epsilon, "the privacy loss of one record")?;
    let neighbours = if spec.kind == KindName::Vector {
        vector_neighbours(spec)?
    } else {
        set_neighbours(spec)?
    };
    let privacy = &mut spec.privacy;
    let max_releases = *privacy.max_releases.get_or_insert(1);
    Ok(Noise {
        epsilon: Invalid::unless_in("privacy.epsilon", epsilon, 0.001..=1e6)?,
        neighbours,
        max_releases: Invalid::unless_in("privacy.max_releases", max_releases, 1..=1_000_000)?,
        allow_payload: *privacy.allow_payload.get_or_insert(false),
    })
}

fn usual_buckets(spec: &SettingsSpec) -> Buckets {
    let is_hashed = spec.privacy.mechanism == Some(MechanismName::Hash);
    if is_hashed { Buckets::PStable } else { Buckets::Learned }
}

fn classic(spec: &SettingsSpec) -> Result<Option<Classic>, Invalid> {
    let count = |field, given: Option<u32>, most| {
        given.map(|count| Invalid::unless_in(field, count as usize, 1..=most)).transpose()
    };
    let width = spec.width.map(|width| Invalid::unless_in("width", width, 1e-15..=1e15));
    let classic = Classic {
        is_p_stable: spec.buckets == Some(Buckets::PStable),
        tables: count("tables", spec.tables, limits::TABLES)?,
        hashes: count("hashes", spec.hashes, limits::HASHES)?,
        width: width.transpose()?.map(|width| width as f32),
    };
    Ok(spec.buckets.is_some_and(|buckets| buckets != Buckets::Learned).then_some(classic))
}

fn vector_kind(spec: &mut SettingsSpec) -> Result<Kind, Invalid> {
    let dim = required("dim", spec.dim, "the number of coordinates in a vector")? as usize;
    spec.buckets = spec.buckets.or(Some(usual_buckets(spec)));
    Ok(Kind::Vector {
        dim: Invalid::unless_in("dim", dim, 1..=limits::DIM)?,
        metric: *spec.metric.get_or_insert_default(),
    })
}

fn text_source(spec: &mut SettingsSpec) -> Result<Source, Invalid> {
    let shingle = *spec.shingle.get_or_insert_default();
    Invalid::unless_in("shingle.size", shingle.size, 1..=64)?;
    Ok(Source::Text(shingle))
}

fn fields_source(spec: &SettingsSpec) -> Result<Source, Invalid> {
    let names = required("fields", spec.fields.clone(), "the names that a record may have")?;
    let is_distinct = BTreeSet::from_iter(&names).len() == names.len();
    let fits = |name: &String| (1..=256).contains(&name.len());
    if (1..=256).contains(&names.len()) && is_distinct && names.iter().all(fits) {
        return Ok(Source::Fields(names));
    }
    Err(Invalid::new("fields", "must be 1 to 256 distinct names, each of 1 to 256 bytes"))
}

fn set_kind(source: Source, spec: &mut SettingsSpec) -> Result<Kind, Invalid> {
    let only_sketch = spec.privacy.mode.is_lossy() || spec.sketched_by == Some(SketchedBy::Client);
    let keep = *spec.keep.get_or_insert(if only_sketch { Keep::Signature } else { Keep::Exact });
    let keep_content = match source {
        Source::Text(_) => *spec.keep_text.get_or_insert(!only_sketch),
        Source::Set | Source::Fields(_) => keep == Keep::Exact,
    };
    if only_sketch && (keep == Keep::Exact || keep_content) {
        let field = if keep == Keep::Exact { "keep" } else { "keep_text" };
        let detail = "would keep what the sketch hides: the lossy modes and client sketches store nothing else";
        return Err(Invalid::new(field, detail));
    }
    let threshold = Invalid::unless_positive("threshold", *spec.threshold.get_or_insert(0.5), 1.0)?;
    Ok(Kind::Set(SetSettings { source, threshold, keep, keep_content }))
}
