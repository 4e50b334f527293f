//! Resolves placeholders such as `${file:/etc/db.properties:password}`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use millrace_data::config::{Problems, Settings, items, names, under};
use millrace_properties::{Properties, text_of};

use crate::secrets::Secrets;
use crate::spec::Regex;
use crate::{Access, Roots};

const CLASS_PREFIX: &str = "org.apache.kafka.common.config.provider.";
/// A placeholder with one of these names is a mistake unless it is resolved. Others may be text.
const USUAL_NAMES: [&str; 5] = ["file", "directory", "env", "secret", "secrets"];

#[derive(Clone, Debug)]
enum Provider {
    /// With `allowed.paths`, which narrows `file.roots`.
    File(Option<Roots>),
    Directory(Option<Roots>),
    Env(Option<Regex>),
    Secret {
        folder: PathBuf,
        namespace: String,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Providers {
    named: BTreeMap<String, Provider>,
    roots: Roots,
}

/// Settings with their placeholders replaced, as far as they could be.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resolved {
    pub(crate) settings: Settings,
    pub(crate) secrets: Secrets,
    pub(crate) problems: Problems,
}

impl Providers {
    /// From the worker's settings.
    pub(crate) fn new(settings: &Settings, roots: Roots) -> Result<Self, Problems> {
        let (mut named, mut problems) = (BTreeMap::new(), Problems::default());
        let text = |key: &str| settings.get(key).map_or("", String::as_str);
        if !text("secret.directory").is_empty() {
            let secret = Provider::Secret {
                folder: text("secret.directory").into(),
                namespace: text("secret.namespace").into(),
            };
            named.extend(["secret", "secrets"].map(|name| (name.to_owned(), secret.clone())));
        }
        for name in items(text("config.providers")) {
            let prefix = format!("config.providers.{name}.");
            let own = under(settings, &prefix);
            // Strimzi's files name a class of its own for these.
            if !named.contains_key(name)
                && let Some(provider) = problems.absorb(&prefix, Provider::new(name, &own))
            {
                named.insert(name.into(), provider);
            }
        }
        problems.or(Self { named, roots })
    }

    /// It reads files.
    pub(crate) fn resolve(&self, raw: &Settings) -> Resolved {
        let (mut found, mut problems) = (Vec::new(), Problems::default());
        let mut resolve = |key: &str, mut rest: &str| {
            let mut text = String::new();
            while let Some(end) = rest.find('}') {
                let start = rest[..end].rfind("${").unwrap_or(end);
                let placeholder = &rest[start..=end];
                text.push_str(&rest[..start]);
                match self.look_up(placeholder) {
                    Ok(Some(value)) => {
                        text.push_str(&value);
                        found.push((value, placeholder.into()));
                    }
                    Ok(None) => text.push_str(placeholder),
                    Err(cause) => problems.add(key, format!("{placeholder:.200}: {cause}")),
                }
                rest = &rest[end + 1..];
            }
            text + rest
        };
        let settings = raw.iter().map(|(key, value)| (key.clone(), resolve(key, value))).collect();
        Resolved { settings, secrets: Secrets::new(found), problems }
    }

    fn look_up(&self, placeholder: &str) -> Result<Option<String>, String> {
        let inside = placeholder.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
        let Some((name, rest)) = inside.and_then(|it| it.split_once(':')) else { return Ok(None) };
        let (path, key) = rest.split_once(':').unwrap_or(("", rest));
        match self.named.get(name) {
            Some(provider) => provider.get(path, key, &self.roots).map(Some),
            None if name.starts_with("secret") && USUAL_NAMES.contains(&name) => {
                Err("the worker has no secret.directory".into())
            }
            None if USUAL_NAMES.contains(&name) => {
                Err(format!("the worker's config.providers does not list {name}"))
            }
            None => Ok(None),
        }
    }
}

impl Provider {
    fn new(name: &str, own: &Settings) -> Result<Self, Problems> {
        let paths =
            own.get("param.allowed.paths").map(|list| Roots::new(items(list).map(PathBuf::from)));
        let is = |usual: &str, class: &str| match own.get("class") {
            Some(given) => names(&format!("{CLASS_PREFIX}{class}"), given, "ConfigProvider"),
            None => name == usual,
        };
        if is("file", "FileConfigProvider") {
            Ok(Self::File(paths))
        } else if is("directory", "DirectoryConfigProvider") {
            Ok(Self::Directory(paths))
        } else if is("env", "EnvVarConfigProvider") {
            const KEY: &str = "param.allowlist.pattern";
            Ok(Self::Env(own.get(KEY).map(|pattern| Regex::new(KEY, pattern)).transpose()?))
        } else {
            let expected =
                "expected FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider";
            Err(Problems::of("class", expected))
        }
    }

    fn get(&self, path: &str, key: &str, roots: &Roots) -> Result<String, String> {
        match self {
            Self::File(allowed) => {
                let (text, mut file) =
                    (read(path.as_ref(), roots, allowed)?, Properties::default());
                // The parser's words might quote the file.
                file.parse(&text, path.as_ref()).map_err(|_| "it is no properties file")?;
                Ok(file.entries.remove(key).ok_or("the file has no such key")?.value)
            }
            Self::Directory(allowed) => {
                read(&Path::new(path).join(plain(key)?), roots, allowed).map(without_last_line_end)
            }
            Self::Env(allowed) => {
                if allowed.as_ref().is_some_and(|allowed| !allowed.is_match(key)) {
                    return Err("the provider's allowlist.pattern does not match it".into());
                }
                std::env::var(key).map_err(|_| "the variable is not set, or is not UTF-8".into())
            }
            Self::Secret { folder, namespace } => {
                let (space, name) = path.split_once('/').unwrap_or((namespace, path));
                if space != namespace {
                    return Err("the Secret is not in the worker's namespace".into());
                }
                let file = folder.join(plain(name)?).join(plain(key)?);
                match file.exists() {
                    true => {
                        read(&file, &Roots::new([folder.clone()]), &None).map(without_last_line_end)
                    }
                    false => Err("the worker has no such Secret, or it has no such key".into()),
                }
            }
        }
    }
}

fn plain(name: &str) -> Result<&str, String> {
    match name.is_empty() || name.contains('/') || name == "." || name == ".." {
        true => Err(format!("{name:.100?} is not a plain name")),
        false => Ok(name),
    }
}

fn read(path: &Path, roots: &Roots, allowed: &Option<Roots>) -> Result<String, String> {
    if allowed.as_ref().is_some_and(|allowed| allowed.resolve(path).is_err()) {
        return Err("it is outside the provider's allowed.paths".into());
    }
    let file = roots.open(path, Access::Read).map_err(|error| error.to_string())?;
    text_of(file).map_err(|error| error.to_string())
}

/// An editor or `echo` ends a file with a line break, which is no part of a password.
fn without_last_line_end(text: String) -> String {
    let line = text.strip_suffix('\n').map(|it| it.strip_suffix('\r').unwrap_or(it));
    line.unwrap_or(&text).into()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use expect_test::expect;

    use super::*;

    #[test]
    fn placeholders_resolve_or_say_why_not() {
        let top = tempfile::tempdir().unwrap();
        let at = top.path().to_str().unwrap();
        for (file, text) in [
            ("in/db.properties", "\u{feff}password = s3cret \r\n"),
            ("in/token", "t0ken\r\n"),
            ("mounted/shop/user", "shopper\n"),
            ("out", "a=b"),
        ] {
            fs::create_dir_all(top.path().join(file).parent().unwrap()).unwrap();
            fs::write(top.path().join(file), text).unwrap();
        }
        let worker = [
            ("config.providers", "file, dir, env".to_owned()),
            ("config.providers.dir.class", format!("{CLASS_PREFIX}DirectoryConfigProvider")),
            ("config.providers.env.param.allowlist.pattern", "CARGO_PKG_.*".into()),
            ("secret.directory", format!("{at}/mounted")),
            ("secret.namespace", "home".into()),
        ];
        let worker = worker.map(|(key, value)| (key.into(), value)).into();
        let providers = Providers::new(&worker, Roots::new([top.path().join("in")])).unwrap();
        let resolve = |text: &str| {
            let found = providers.resolve(&[("k".into(), text.replace('@', at))].into());
            let shown = found.problems.or(&found.settings["k"]);
            shown.map_or_else(|it| it.to_string().replace(at, "@"), String::clone) + "\n"
        };
        let texts = [
            "a${file:@/in/db.properties:password}b${dir:@/in:token}",
            "${secret:shop:user} ${secrets:home/shop:user} ${env:CARGO_PKG_NAME}",
            "${topic} {} ${other:x} ${",
            "${file:@/in/db.properties:user}",
            "${file:@/out:a}",
            "${dir:@/in:../out}",
            "${directory:@/in:token}",
            "${env:HOME}",
            "${secrets:away/shop:user}",
            "${secret:..:out}",
            "${secret:shop:password}",
        ];
        expect![[r#"
            as3cretbt0ken
            shopper shopper millrace-connect
            ${topic} {} ${other:x} ${
            k: ${file:@/in/db.properties:user}: the file has no such key
            k: ${file:@/out:a}: @/out is outside the worker's file.roots
            k: ${dir:@/in:../out}: "../out" is not a plain name
            k: ${directory:@/in:token}: the worker's config.providers does not list directory
            k: ${env:HOME}: the provider's allowlist.pattern does not match it
            k: ${secrets:away/shop:user}: the Secret is not in the worker's namespace
            k: ${secret:..:out}: ".." is not a plain name
            k: ${secret:shop:password}: the worker has no such Secret, or it has no such key
        "#]]
        .assert_eq(&texts.map(resolve).concat());
    }
}
