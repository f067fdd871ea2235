//! The config and the mode of the registry, of each context and of each subject.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::error::{ApiError, ErrorCode};
use super::subjects::SubjectName;
use schemawire_codec::compatibility::CompatibilityLevel;

type Properties = Map<String, Value>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SettingKind {
    Config,
    Mode,
}

/// A [`SubjectName`] with an empty subject is the scope of its context. The default context's is the global scope.
#[derive(Default)]
pub struct Settings(HashMap<(SettingKind, SubjectName), Properties>);

impl Settings {
    /// The settings that apply to `name`. Each property comes from the narrowest scope that sets it.
    pub fn get_effective(&self, kind: SettingKind, name: &SubjectName) -> Value {
        let mut properties = match kind {
            SettingKind::Config => json!({ "compatibilityLevel": "BACKWARD" }),
            SettingKind::Mode => json!({ "mode": "READWRITE" }),
        };
        for scope in [SubjectName::default(), name.to_context_scope(), name.clone()] {
            for (property, value) in self.0.get(&(kind, scope)).into_iter().flatten() {
                properties[property] = value.clone();
            }
        }
        properties
    }

    /// Replaces `name` with the `alias` in its own config, if any. An unqualified alias is in the context of `name`.
    pub fn resolve_alias(&self, name: SubjectName) -> SubjectName {
        let config = self.0.get(&(SettingKind::Config, name.clone())).filter(|_| !name.subject.is_empty());
        match config.and_then(|config| config.get("alias")?.as_str()).filter(|alias| !alias.is_empty()) {
            Some(alias) => SubjectName::new(Some(&name.context), alias),
            None => name,
        }
    }

    pub fn is_import_mode(&self, name: &SubjectName) -> bool {
        self.get_effective(SettingKind::Mode, name)["mode"] == "IMPORT"
    }

    pub fn check_writable(&self, name: &SubjectName) -> Result<(), ApiError> {
        match self.get_effective(SettingKind::Mode, name)["mode"].as_str() {
            Some("READWRITE" | "IMPORT") => Ok(()),
            _ => Err(ErrorCode::NotPermitted.with_message(format!("Subject {name} is in read-only mode"))),
        }
    }

    pub fn get_setting(&self, kind: SettingKind, name: &SubjectName, inherit: bool) -> Result<Value, ApiError> {
        match (self.0.get(&(kind, name.clone())), kind) {
            _ if inherit || name.subject.is_empty() => Ok(self.get_effective(kind, name)),
            (Some(properties), _) => Ok(json!(properties)),
            (None, SettingKind::Config) => {
                Err(ErrorCode::ConfigNotFound.with_message(format!("Subject '{name}' has no config of its own")))
            }
            (None, SettingKind::Mode) => {
                Err(ErrorCode::ModeNotFound.with_message(format!("Subject '{name}' has no mode of its own")))
            }
        }
    }

    pub fn update_setting(
        &mut self,
        kind: SettingKind,
        name: &SubjectName,
        mut properties: Properties,
    ) -> Result<(), ApiError> {
        properties.retain(|_, value| !value.is_null());
        match kind {
            // The level is `compatibility` in a PUT body and `compatibilityLevel` in a GET response.
            SettingKind::Config => {
                properties.remove("compatibilityLevel");
                if let Some(level) = properties.remove("compatibility") {
                    level.as_str().and_then(CompatibilityLevel::from_name).ok_or_else(|| {
                        ErrorCode::InvalidLevel.with_message(format!("Invalid compatibility level {level}"))
                    })?;
                    properties.insert("compatibilityLevel".into(), level);
                }
            }
            SettingKind::Mode => {
                let mode = properties.get("mode").and_then(Value::as_str);
                if !matches!(mode, Some("READWRITE" | "READONLY" | "READONLY_OVERRIDE" | "IMPORT")) {
                    return Err(ErrorCode::InvalidMode.with_message("Invalid mode. Use READWRITE, READONLY or IMPORT"));
                }
            }
        }
        self.0.entry((kind, name.clone())).or_default().extend(properties);
        Ok(())
    }

    /// Returns the removed settings.
    pub fn remove_setting(&mut self, kind: SettingKind, name: &SubjectName) -> Result<Value, ApiError> {
        let removed = self.get_setting(kind, name, false).map_err(|_| name.to_not_found_error())?;
        self.0.remove(&(kind, name.clone()));
        Ok(removed)
    }
}
