const root = document.getElementById("api");
SwaggerUIBundle({ domNode: root, url: root.dataset.schema, validatorUrl: null });
